from delaybench.adapters.lerobot import register

register("environment")
