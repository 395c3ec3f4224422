"""Recipes: methods as files, which name their parts and say how their policy is trained."""
