"""The benchmarks' own toolkits, run on files."""

import shutil

import numpy as np
import pytest


def trackeval_scores(folder, pairs, benchmark, iou=0.5):
    """TrackEval's scores for {name: (result file, truth file, length)}, and for all together."""
    trackeval = pytest.importorskip("trackeval")
    for name, (result, truth, _) in pairs.items():
        for source, target in [(result, f"r/t/data/{name}.txt"), (truth, f"g/{name}/gt/gt.txt")]:
            (folder / target).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, folder / target)
    data_set = trackeval.datasets.MotChallenge2DBox(
        {
            "GT_FOLDER": str(folder / "g"),
            "TRACKERS_FOLDER": str(folder / "r"),
            "BENCHMARK": benchmark,
            "SKIP_SPLIT_FOL": True,
            "SEQ_INFO": {name: length for name, (_, _, length) in pairs.items()},
            "PRINT_CONFIG": False,
        }
    )
    settings = {"THRESHOLD": iou, "PRINT_CONFIG": False}
    metrics = trackeval.metrics
    fields = {name: {} for name in [*pairs, "all"]}
    for metric in [metrics.HOTA(), metrics.CLEAR(settings), metrics.Identity(settings)]:
        each = {
            name: metric.eval_sequence(
                data_set.get_preprocessed_seq_data(
                    data_set.get_raw_seq_data("t", name), "pedestrian"
                )
            )
            for name in pairs
        }
        for name, values in {**each, "all": metric.combine_sequences(each)}.items():
            fields[name] |= values
    theirs = {
        "hota": "HOTA",
        "deta": "DetA",
        "assa": "AssA",
        "mota": "MOTA",
        "idf1": "IDF1",
        "recall": "CLR_Re",
        "precision": "CLR_Pr",
        "motp": "MOTP",
        "id_recall": "IDR",
        "id_precision": "IDP",
        "id_switches": "IDSW",
        "false_positives": "CLR_FP",
        "misses": "CLR_FN",
    }
    return {
        name: {ours: np.mean(values[key]) for ours, key in theirs.items()}
        for name, values in fields.items()
    }


def got10k_curves(result, truth):
    """The got10k toolkit's success and precision curves for OTB."""
    experiment = object.__new__(pytest.importorskip("got10k.experiments").ExperimentOTB)
    experiment.nbins_iou, experiment.nbins_ce = 21, 51
    return experiment._calc_curves(*experiment._calc_metrics(result, truth))


def spoil(truth, path, seed):
    """Writes a poor tracker's result: jitter, gaps, empty frames, rival tracks and new names."""
    random = np.random.default_rng(seed)
    rows = np.loadtxt(truth, delimiter=",", ndmin=2)[:, :6]
    rivals = rows[random.random(len(rows)) < 0.4] + [0, 1000, 0, 0, 0, 0]
    rows = np.concatenate([rows, rivals])
    rows[:, 2:] += random.normal(0, 0.1, (len(rows), 4)) * rows[:, [4, 5, 4, 5]]
    rows[:, 1] += 2000 * ((rows[:, 0] + rows[:, 1]) // 30 % 3)
    rows = rows[(random.random(len(rows)) < 0.85) & (rows[:, 0] % 17 != 3)]
    np.savetxt(path, np.c_[rows.round(), -np.ones((len(rows), 4))], "%d", ",")
    return path
