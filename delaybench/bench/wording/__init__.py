"""What the report and the leaderboard say alike: conclusions, tables of ranks, and explanations of names."""
