"""One night, W W N1 ? N3 REM from 23:59:00 with a hypopnea at 41 s, as each vendor's software exports it."""

TIMES = ["23:59:00", "23:59:30", "00:00:00", "00:00:30", "00:01:00", "00:01:30", "00:02:00"]
STAMPS = [f"{'2020-01-31' if time > '12' else '2020-02-01'}T{time}" for time in TIMES]


def domino(rows, signal="SchlafProfil\\profil", settings="Events list: Wake,Sleep\r\nRate: 30 s\r\n"):
    head = f"Signal ID: {signal}\r\nStart Time: 31.01.2020 23:59:00\r\nUnit: \r\n{settings}\r\n"
    return head + "".join(f"{row}\r\n" for row in rows)


def profile(names, dated=True):
    dates = ["31.01.2020 "] * 2 + ["01.02.2020 "] * 4
    return domino(f"{date * dated}{time},000; {name}" for date, time, name in zip(dates, TIMES, names, strict=False))


def philips(user=("NeuroAdultAASMStaging",), sessions=1):
    changes = [("Wake", 0), ("NonREM1", 60), ("NotScored", 90), ("NonREM3", 120), ("REM", 150)]
    stages = "".join(f'<Stage Type="{name}" Start="{start}" />' for name, start in changes)
    session = f"<Session><RecordingStart>{STAMPS[0]}</RecordingStart><Duration>180</Duration></Session>"
    return (
        '<?xml version="1.0"?><PatientStudy xmlns="http://www.respironics.com/PatientStudy.xsd">'
        f"<Acquisition><Sessions>{session * sessions}</Sessions></Acquisition><ScoringData>"
        '<Events><Event Family="Respiratory" Type="Hypopnea" Start="41" Duration="22" /></Events><StagingData>'
        f"<UserStaging>{''.join(f'<{rules}>{stages}</{rules}>' for rules in user)}<NeuroInfantStaging /></UserStaging>"
        '<MachineStaging><NeuroAdultAASMStaging><Stage Type="NonREM2" Start="0" /></NeuroAdultAASMStaging>'
        "</MachineStaging></StagingData></ScoringData></PatientStudy>"
    )


def remlogic():
    names = ["SLEEP-S0", "SLEEP-S0", "SLEEP-S1", "SLEEP-MT", "SLEEP-S4", "SLEEP-REM"]
    rows = [*zip(names, STAMPS, STAMPS[1:], strict=False), ("Hypopnea", "2020-01-31T23:59:41", "2020-02-01T00:00:03")]
    event = '<Event><Type dt:dt="string">{}</Type><StartTime>{}.000000</StartTime><StopTime>{}.000</StopTime></Event>'
    events = "".join(event.format(*row) for row in rows)
    return f'<EventExport xmlns:dt="urn:schemas-microsoft-com:datatypes"><Events>{events}</Events></EventExport>'


def wonambi(**raters):
    epoch = "<epoch><epoch_start>{}</epoch_start><epoch_end>{}</epoch_end><stage>{}</stage></epoch>"
    times = "<event_start>41</event_start><event_end>63</event_end>"
    event = f'<event_type type="Hypopnea"><event>{times}</event></event_type>'
    body = "".join(
        f'<rater name="{rater}"><events>{event * ("Wake" in names)}</events><stages>'
        + "".join(epoch.format(30 * n, 30 * n + 30, name) for n, name in enumerate(names.split()))
        + "</stages></rater>"
        for rater, names in raters.items()
    )
    return f'<annotations version="5"><dataset><start_time>{STAMPS[0]}</start_time></dataset>{body}</annotations>'


EXPORTS = {
    "domino": profile(["Wake", "Wake", "N1", "A", "N3", "Rem"]),
    "domino in german": profile(["Wach", "Wach", "Stadium 1", "Artefakt", "Stadium 4", "Rem"], dated=False),
    "philips.rml": philips(),
    "remlogic.xml": remlogic(),
    "wonambi.xml": wonambi(new="Unknown Unknown", ann="Wake Wake NREM1 Artefact NREM3 REM"),
    "visbrain": "*Datafile\tmy night.edf\n*Duration_sec\t180.0\nWake\t59.99\nN1\t89.99\nArt\t119.99\nN3\t149.99\n"
    "REM\t179.99\n",
    "dod.json": '[\n  "W",\n  "W",\n  "N1",\n  null,\n  "N3",\n  "REM"\n]',
    "wsc.stg.txt": "Epoch\tUser-Defined Stage\tCAST-Defined Stage\n"
    "1\t0\t2\n2\t0\t2\n3\t1\t2\n4\t7\t2\n5\t4\t2\n6\t5\t2",
    "bare.stg.txt": "1\t0\t2\n2\t0\t2\n3\t1\t2\n4\t7\t2\n5\t4\t2\n6\t5\t2\n",
    "wsc.allscore.txt": "23:59:00.00\tSTART RECORDING\n23:59:00.00\tSTAGE - NO STAGE\n23:59:00.00\tSTAGE - W\n"
    "23:59:41.00\tRESPIRATORY EVENT - DUR: 22.0 SEC. - HYPOPNEA\n"
    "00:00:00.00\tSTAGE\N{NO-BREAK SPACE}\N{EN DASH} N1\n00:00:30.00\tSTAGE - MVT\n"
    "00:01:00.00\tSTAGE - N3\n00:01:30.00\tSTAGE - R\n",
    "numbers and no headings": "Night 1\n1 W 0\n2 W 1\n3 N1 0\n4 ? 0\n5 N3 0\n6 R 0\n",
    "seconds and no headings": "0,60,W\n60,30,N1\n90,30,?\n120,30,N3\n150,30,R\n",
    "ends and no headings": "0;60;W\n60;90;N1\n90;120;?\n120;150;N3\n150;180;R\n",
    "times and no headings": "23:59:00\tW\n23:59:30\tW\n00:00:00\tN1\n00:01:00\tN3\n00:01:30\tR\n",
    "mne.txt": "# MNE-Annotations\n# orig_time : 2020-01-31 23:59:00\n# onset, duration, description\n"
    "0.0,60.0,W\n60.0,30.0,N1\n120.0,30.0,N3\n150.0,30.0,R\n",
    "mne.csv": "onset,duration,description\n1970-01-01 00:00:00,60.0,W\n1970-01-01 00:01:00,30.0,N1\n"
    "1970-01-01 00:02:00,30.0,N3\n1970-01-01 00:02:30,30.0,R\n",
}
