"""Make up the tables that the guide uses. Run it in this folder to write them again."""

import numpy as np
import pandas as pd

random = np.random.default_rng(0)


def houses(rows):
    """Prices rise with area, fall with age, and peak around a park and a station."""
    north, east = random.uniform(0, 10, (2, rows)).round(1)
    area = random.lognormal(4.7, 0.3, rows).round().astype(int)
    age = random.integers(0, 80, rows)
    garden = random.choice(["none", "small", "large"], rows)
    place = 1 + 0.6 * np.exp(-((north - 3) ** 2 + (east - 7) ** 2) / 4)
    place += 0.4 * np.exp(-((north - 8) ** 2 + (east - 2) ** 2) / 6)
    extra = np.select([garden == "small", garden == "large"], [12_000, 30_000])
    price = (2400 * area * place * (1 - age / 300) + extra) * random.lognormal(0, 0.06, rows)
    columns = {"area": area, "age": age, "garden": garden, "north": north, "east": east}
    parcels = [f"P{number}" for number in random.choice(np.arange(1000, 9999), rows, False)]
    return pd.DataFrame({"parcel": parcels, **columns, "price": price.round(-3).astype(int)})


def pumps(rows):
    """A pump fails when it shakes while hot, or when it is old and overloaded."""
    heat, shaking, load = random.normal([60, 3, 70], [8, 1, 12], (rows, 3)).T
    hours = random.integers(100, 20_000, rows)
    strain = np.maximum((heat - 60) / 8 + shaking - 3, (load - 70) / 12 + (hours - 10_000) / 5800)
    failed = random.uniform(size=rows) < 1 / (1 + np.exp(3 * (2.8 - strain)))
    columns = {"heat": heat, "shaking": shaking.clip(min=0), "load": load, "hours": hours}
    pump = [f"U{number:04}" for number in range(rows)]
    frame = pd.DataFrame({"pump": pump, **columns, "failed": np.where(failed, "yes", "no")})
    frame.loc[np.argsort(strain)[[10, 200, 700]], "failed"] = "yes"  # three wrong labels
    return frame.round(1)


sold = houses(1205)
sold.loc[17, "area"] *= 10  # a typing mistake
sold[:1200].to_csv("houses.csv", index=False)
sold[1200:].drop(columns="price").to_csv("for_sale.csv", index=False)
pumps(2000).to_csv("pumps.csv", index=False)
