"""A fit on a folder of Parquet files, streamed or read whole, for a process of its own to run."""

import time

import memory
import pyarrow.dataset


class Streamer:
    def __init__(self, model, whole):
        self.model, self.whole = model, whole

    def fit(self, folder, model_file):
        """The seconds, and the whole process's peak bytes."""
        dataset, started = pyarrow.dataset.dataset(folder), time.perf_counter()
        if self.whole:
            table = dataset.to_table()
            self.model.fit(table.drop_columns("target"), table["target"])
        else:
            self.model.fit(dataset, "target")
        figures = time.perf_counter() - started, memory.peak()
        self.model.save(model_file)
        return figures
