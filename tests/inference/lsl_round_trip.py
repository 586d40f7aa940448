"""Sends a recording over LSL and scores what arrives. test_lsl.py runs it in a network namespace."""

import json
import socket
import sys
import threading
import time

import edfio
import numpy as np

from pysleep import InputError
from pysleep.inference.lsl import read_lsl
from tests.inference.examples import model_of


def open_outlet(pylsl, name, signal, unit):
    info = pylsl.StreamInfo(name, "", 1, signal.sampling_frequency, "float32", name)
    channel = info.desc().append_child("channels").append_child("channel")
    channel.append_child_value("label", signal.label).append_child_value("unit", unit)
    return pylsl.StreamOutlet(info)


def send(outlets, samples, rates, origin):
    for outlet in outlets:
        assert outlet.wait_for_consumers(60)
    for start in range(0, len(samples[0]) // rates[0], 20):
        for outlet, values, rate in zip(outlets, samples, rates, strict=True):
            at = np.arange(start * rate, (start + 20) * rate)
            outlet.push_chunk(values[at, None].astype(np.float32), (origin + at / rate).tolist())
        time.sleep(0.1)


def refusal(model, name, wait):
    try:
        next(read_lsl(model, name, wait=wait))
    except InputError as error:
        return str(error)


def main(path):
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit(77)
    import pylsl

    model, edf = model_of("omnisleep"), edfio.read_edf(path)
    eeg, ecg = edf.get_signal("C4-M1"), edf.get_signal("ECG")
    outlets = [open_outlet(pylsl, "Amp", eeg, "microvolts"), open_outlet(pylsl, "Ann's strap", ecg, "millivolts")]
    markers = pylsl.StreamOutlet(pylsl.StreamInfo("Markers", "", 1, 0, "string", "markers"))
    result = {"absent": refusal(model, "Nobody", 0.3), "markers": refusal(model, markers.get_info().name(), 10)}
    arguments = (outlets, [eeg.data, ecg.data / 1000], [256, 200], pylsl.local_clock())
    threading.Thread(target=send, args=arguments, daemon=True).start()
    result["epochs"] = list(read_lsl(model, ["Amp", "Ann's strap"], lookahead=1, idle=2))
    print(json.dumps(result))


if __name__ == "__main__":
    main(sys.argv[1])
