from dataclasses import replace

from delaybench.tasks.tray_fill import TrayFill

PROMPT = "put the tomato in the tray"


class TomatoFill(TrayFill):
    def reset(self, row, episode):
        start = super().reset(row, episode)
        self.obey(row, PROMPT)
        return replace(start, prompt=PROMPT)
