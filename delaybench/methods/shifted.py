"""The shifted target: send the d committed commands as a prefix; switch at r + d, or on arrival if later."""

from delaybench.methods.rule import Arrival, Ask, Rule


class Shifted(Rule):
    sends_prefix = True

    @property
    def delay_ticks(self) -> int:
        return self.timing.delay_ticks

    @property
    def expected_ticks(self) -> int:
        return max(super().expected_ticks, self.delay_ticks)

    def ask(self, tick: int) -> Ask:
        # Commit to a hold only for as long as the reply cannot be there anyway.
        committed = max(self.plan.remaining(tick), self.timing.inference_ticks) if tick else 0
        length = min(self.delay_ticks, committed)
        return Ask(prefix_length=min(length and max(length, self.timing.least_prefix), self.timing.horizon - 1))

    def splice(self, arrival: Arrival) -> int:
        entry = max(arrival.ask.prefix_length, arrival.waited)
        self.plan.write(arrival.request_tick + entry, arrival.number, arrival.chunk, entry)
        return arrival.request_tick + self.interval
