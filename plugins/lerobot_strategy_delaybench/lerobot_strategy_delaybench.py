from delaybench.adapters.lerobot import register

register("strategy")
