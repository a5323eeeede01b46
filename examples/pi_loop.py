"""Control: from a noisy step test to a PI loop. It needs ssmikf[control]."""

import control
import numpy as np
import pandas as pd

import ssmikf

t = np.arange(0.0, 600, 2)  # the valve opens by 10% after 60 s, and the plant is 2 exp(-20 s) / (80 s + 1)
rise = -20 * np.expm1(-np.maximum(t - 80, 0) / 80) + np.random.default_rng(0).normal(0, 0.4, len(t))
test = pd.DataFrame({"valve": 40 + 10.0 * (t >= 60), "temperature": 55 + rise}, pd.to_timedelta(t, unit="s"))

res = ssmikf.FIR(test.temperature, test.valve).fit()
process = res.get_process()
print(process[["estimate", "lower", "upper"]].to_pandas())

gain, delay, time_constant = process.estimate.values
integral_time = min(time_constant, 8 * delay)  # Skogestad's rule, with a loop as fast as the delay
pi = time_constant / (2 * gain * delay) * control.tf([integral_time, 1], [integral_time, 0])
loop = res.to_control(1, continuous=True) * pi
info = control.step_info(control.feedback(loop))
print(f"phase margin {control.margin(loop)[1]:.0f} degrees, overshoot {info['Overshoot']:.0f}%")
