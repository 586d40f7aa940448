"""The time and memory that the worst files within the limits take to be read or refused.

Run `python -m bench.io.damaged` on Linux. Each file has a process of its own, and the exit status is 1 if any passes
a cap or ends in anything but a result or an InputError. The files are invented, and most are as large as is allowed.
"""

import gzip
import multiprocessing
import resource
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from datetime import date
from datetime import time as time_of_day
from pathlib import Path

from pysleep.errors import InputError
from pysleep.hypnogram.reading import read_events, read_hypnogram
from pysleep.io.recordings.edf import Header

CAP_SECONDS, CAP_MEGABYTES = 10, 1200  # of CPU time and of peak memory
LINES, LETTERS = 499_000, 30_000_000
NIGHT = Header((), 8 * 3600, time_of_day(22), date(2021, 10, 30))
DOMINO, LOG = "Signal ID: a\nRate: 30 s\n", "23:00:00.00\tSTART RECORDING\n"
PHILIPS = "<PatientStudy><ScoringData><StagingData><UserStaging><a>{}</a></UserStaging></StagingData></ScoringData>"
FILES = {
    "domino-spaces.txt": lambda: DOMINO + " " * LETTERS + "x",
    "domino-separators.txt": lambda: DOMINO + ("23:00:00,000; " + ";" * 980 + "\n") * 30_000,
    "domino-digits.txt": lambda: DOMINO + "23:00:00." + "1" * LETTERS,
    "domino-rows.txt": lambda: DOMINO + "23:00:00,000; W\n" * LINES,
    "values.json": lambda: "[" + "0," * (LETTERS // 2) + "0]",
    "digits.json": lambda: "[0," + "1" * LETTERS + "]",
    "headless-rows.txt": lambda: "0,1,2,3,4,5,6,7\n" * LINES,
    "headless-spaces.txt": lambda: ("1" + " " * 130_000 + "x\n") * 200,
    "list-digits.txt": lambda: ("1" * 130_000 + "\n") * 200,
    "table-runs.csv": lambda: "run,time,stage\n" + "".join(f"{n},23:00:{n % 60:02},W\n" for n in range(LINES)),
    "visbrain.txt": lambda: "*Duration_sec\t5\n" + "".join(f"N{1 + n % 2}\t{5 * n + 5}\n" for n in range(LINES)),
    "rows.allscore.txt": lambda: LOG + "23:00:00.00\tSTAGE - W\n" * LINES,
    "pauses.allscore.txt": lambda: LOG + "23:00:00.00\tPAUSED\n23:00:01.00\tRECORDING RESUMED\n" * (LINES // 2),
    "line.allscore.txt": lambda: LOG + "23:00:00.00\tSTAGE - W" + " - DUR: 1" * (LETTERS // 9),
    "rows.sco.txt": lambda: "9\t1\t1\t1\tOA\t1\t23:00:00\n" * LINES,
    "rows.annot": lambda: "W\t0\t23:59:00\n" * LINES,
    "digits.annot": lambda: "W\t" + "1" * LETTERS + "\t5\n",
    "wonambi.xml": lambda: "<annotations>" + "<rater name='a'/>" * 1_000_000 + "</annotations>",
    "remlogic.xml": lambda: "<EventExport><Events>" + "<Event/>" * 2_900_000 + "</Events></EventExport>",
    "philips.rml": lambda: PHILIPS.format('<Stage Start="1"/>' * 1_500_000) + "</PatientStudy>",
    "nested.xml": lambda: "<PSGAnnotation>" + "<a>" * 2_900_000,
    "zeros.edf.gz": lambda: gzip.compress(bytes(10**6)) * 1000,
}


def measure(path):
    """The slower reader's seconds, the peak megabytes, and how reading the stages ended."""
    resource.setrlimit(resource.RLIMIT_CPU, (6 * CAP_SECONDS,) * 2)
    resource.setrlimit(resource.RLIMIT_AS, (4 * CAP_MEGABYTES * 10**6,) * 2)
    warnings.simplefilter("ignore")
    seconds = []
    for read in (read_events, read_hypnogram):
        began, outcome = time.process_time(), "read"
        try:
            read(path, NIGHT, "nsrr")
        except InputError as error:
            outcome = str(error).removeprefix(str(path))[2:60]
        seconds.append(time.process_time() - began)
    return max(seconds), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000, outcome


def main():
    failed = False
    with tempfile.TemporaryDirectory() as folder:
        for name, make in FILES.items():
            path, content = Path(folder, name), make()
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                seconds, megabytes, outcome = pool.submit(measure, path).result()
            is_over = seconds > CAP_SECONDS or megabytes > CAP_MEGABYTES
            failed |= is_over
            print(f"{name:24}{seconds:6.1f} s{megabytes:6.0f} MB  {'OVER A CAP ' * is_over}{outcome}", flush=True)
            path.unlink()
    sys.exit(failed)


if __name__ == "__main__":
    main()
