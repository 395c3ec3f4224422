"""The terms that pages use. A page travels alone, so it carries their meanings."""

TERMS = {
    "chunks": "A policy answers each call with a chunk: the commands for the next second or so. The robot shakes at "
    "chunk boundaries, where a new chunk takes over from the old one. A method that needs only chunks works with any "
    "such policy, even one behind a server.",
    "sampler": "The part of a diffusion or flow policy that turns noise into a chunk. A method that needs it changes "
    "the policy's inference code, but not its weights.",
    "retraining": "The method trains the policy in its own way, or trains a small network beside it.",
    "jerk": "The rate at which acceleration changes, as a root mean square (RMS) over an episode. It is that of the "
    "measured joints, unless it says commands. Lower is smoother. A robot that stands still has none, so read it "
    "beside whether the job was done.",
    "fidelity": "The share of the fine motion on which successive chunks agree that the commands deliver on time. No "
    "method ranks above one that clearly succeeds more often or, at like success, one whose fidelity is clearly over 5 "
    "points higher. Otherwise lower jerk ranks higher. “Clearly” means a paired test at 5%.",
    "run as": "The name that runs the entry's very settings, as in delaybench eval --method rtc-tuned. A dash means "
    "that no recipe of delaybench's has those settings.",
    "possible ranks": "The ranks by success or score alone that the paired tests cannot rule out.",
    "velocity discontinuity": "How much the commanded velocity changes across a chunk boundary. A join may be spread "
    "out, so the largest value within half a second of each boundary is given too. Both are means over boundaries.",
    "acceleration discontinuity": "The same as the velocity discontinuity, for the commanded acceleration.",
    "position jump": "How far the command steps off its path at a chunk boundary. The two discontinuities do not see "
    "this step.",
    "inference cost": "The policy calls a second, times what the method's sampler costs beside plain sampling. A “+” "
    "means that a small network also runs at every control step.",
    "execution horizon": "The number of control steps from one policy call to the next.",
    "equal terms": "Every method may call the policy at most once for each execution horizon, on average. A "
    "horizon of 1 limits only the calls in flight, to one, and each method then asks as often as it likes. Each is "
    "made to ask before its chunk runs out, and each brakes in the same way if it runs out anyway.",
    "delays": "A delay profile sets three. Latency is the time from asking the policy to getting its chunk. Lag is "
    "how far the arm trails its commands. Camera age is how old a frame is when the policy reads it.",
}
