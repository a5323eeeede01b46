"""`fit_many` on a local cluster of processes, on more data than a worker may hold, and with a worker killed."""

import argparse
import logging
import os
import signal
import tempfile
import time
from pathlib import Path

import dask
import dask.array
import numpy as np
import xarray as xr
from distributed import Client, LocalCluster, futures_of, wait
from scipy.signal import lfilter
from timing import machine

import ssmikf

ROWS = 40_000
CHUNK = 125  # channels


def write(folder, chunks, u):
    """Save each chunk of channels to a file of its own, and return them all as one lazy array."""
    rng = np.random.default_rng(1)
    responses = np.array([lfilter([1], [1, -pole], u) for pole in np.linspace(0.3, 0.8, 5)])
    pieces = []
    for k in range(chunks):
        path = folder / f"{k}.npy"
        np.save(path, rng.uniform(0, 0.3, (CHUNK, 5)) @ responses + rng.standard_normal((CHUNK, ROWS)))
        pieces.append(dask.array.from_delayed(dask.delayed(np.load)(path), (CHUNK, ROWS), float))
    return xr.DataArray(dask.array.concatenate(pieces), dims=["channel", "time"])


def fit(y, u):
    return ssmikf.fit_many(y, u, 20, kernel="tc", noise="white")


def run(client, y, u, victim=None, after=0.0):
    """Return the result and its seconds. The process `victim` is killed `after` so many."""
    start = time.perf_counter()
    result = fit(y, u).persist()
    if victim:
        time.sleep(after)
        if all(future.done() for future in futures_of(result)):
            raise SystemExit("the job ended before its worker could be killed")
        os.kill(victim, getattr(signal, "SIGKILL", signal.SIGTERM))
    wait(result)
    return result.compute(), time.perf_counter() - start


def busy(client, y, u):
    """Return the same, and the CPU seconds of the busiest worker, which other programs hardly affect."""
    client.run(lambda: fit(y[:2].compute(scheduler="sync"), u) and None)  # imports and compiles
    before = client.run(time.process_time)
    result, seconds = run(client, y, u)
    return result, seconds, max(after - before[worker] for worker, after in client.run(time.process_time).items())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chunks", type=int, default=24, help="of 40 MB each")
    parser.add_argument("--limit", type=int, default=900, help="a worker's memory, in MB")
    arguments = parser.parse_args()
    u = np.random.default_rng(0).standard_normal(ROWS)
    settings = {"threads_per_worker": 1, "memory_limit": arguments.limit * 10**6, "silence_logs": logging.WARNING}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None, **settings) as cluster,
        Client(cluster) as client,
    ):
        y = write(Path(folder), arguments.chunks, u)
        print(f"{machine()}; {len(y):,} channels, {y.nbytes / 1e6:.0f} MB; a worker may hold {arguments.limit} MB")
        first, alone, work = busy(client, y, u)
        print(f"one worker: {alone:.1f} s, {work:.1f} CPU seconds; {(first.status == 'ok').sum().item():,} channels ok")
        cluster.scale(2)
        client.wait_for_workers(2)
        second, both, share = busy(client, y, u)
        print(
            f"two workers: {alone / both:.2f}x, by CPU {work / share:.2f}x; the same result: {second.identical(first)}"
        )
        third, hurt = run(client, y, u, min(client.run(os.getpid).values()), both / 2)
        print(f"one of them killed halfway: {hurt:.1f} s; the same result: {third.identical(first)}")


if __name__ == "__main__":
    main()
