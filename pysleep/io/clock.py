"""The length of an epoch, and times of day, which wrap at midnight."""

import datetime

EPOCH_SECONDS = 30
HOUR_SECONDS = 3_600
DAY_SECONDS = 86_400
NO_DATE = datetime.date(1985, 1, 1)  # what an anonymised EDF header holds


def seconds_of_day(time: datetime.time) -> float:
    return time.hour * 3600 + time.minute * 60 + time.second + time.microsecond / 1e6


def later(time: datetime.time, seconds: float) -> datetime.time:
    return (datetime.datetime.combine(NO_DATE, time) + datetime.timedelta(seconds=seconds % DAY_SECONDS)).time()
