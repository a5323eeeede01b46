"""Control: identify a simulated plant while it runs in closed loop, and design for it. It needs ssmikf[control]."""

import control
import numpy as np
import pandas as pd

import ssmikf

rng, rows, dt = np.random.default_rng(0), 1500, 0.1
plant = control.tf([4], [1, 1.2, 4]).sample(dt)
setpoint = np.repeat(rng.standard_normal(rows // 5), 5)
disturbance = control.forced_response(control.tf([0.03, 0], [1, -0.8], dt), U=rng.standard_normal(rows)).outputs

# The controller is proportional, and acts on the last sample.
lagging = control.tf([0.2], [1, 0], dt)
sensitivity = control.feedback(1, plant * lagging)
y = (
    control.forced_response(sensitivity * plant, U=setpoint).outputs
    + control.forced_response(sensitivity, U=disturbance).outputs
)
u = setpoint - 0.2 * np.append(0, y[:-1])

data = pd.DataFrame({"angle": y, "torque": u}, pd.Index(dt * np.arange(rows), name="time_s"))
res = ssmikf.FIR(data.angle, data.torque).fit()
print(res.summary())

model = res.to_control(order=2)
print("poles:", model.poles().round(3), "and truly", plant.poles().round(3))
print(res.get_modes().to_dataframe(), f"\nand truly {1 / np.pi:.3f} Hz with a damping of 0.3")
integral = control.tf([0.03], [1, -1], dt)
for name, system in ("identified", model), ("true", plant):
    settling = control.step_info(control.feedback(system * integral))["SettlingTime"]
    print(f"the {name} closed loop under integral control settles in {settling:.1f} s")
