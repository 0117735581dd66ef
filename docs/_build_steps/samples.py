"""Made-up samples for the example data: three donors, each in two conditions."""

import numpy as np

position = np.arange(adata.n_obs)  # noqa: F821  (the page has loaded `blood.py`)
obs = adata.obs  # noqa: F821
obs["donor"] = np.array(["A", "B", "C"])[position % 3]
obs["condition"] = np.where(position % 2, "treated", "control")
obs["sample"] = obs["donor"] + " " + obs["condition"]
