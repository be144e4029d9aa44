"""A small, sound recording of the gauges `sg0` and `sg1` in each format, for the fuzzer to spoil."""

import gzip
import zipfile

import numpy as np

from firmware_bridge.block import Block
from firmware_bridge.wire.frames import encode_frame, split_block
from tests.support.recordings import START, START_S, csv_text, signal, stamps

ROWS = 80
VALUES, SECONDS = signal(ROWS), np.arange(ROWS) / 100
SG0, SG1 = VALUES.T.copy()
_CSV = csv_text("time,sg0 [um/m],sg1 [um/m]", stamps(SECONDS), SG0, SG1)
_TICKS = (int(START_S) + 11_644_473_600) * 10**7 + np.arange(ROWS) * 10**5
_TEXTS = {
    "csv": _CSV,
    "tsv": csv_text("Bridge 7\n\nt,sg0,sg1\ns,um/m,um/m", SECONDS, SG0, SG1).translate({44: "\t", 46: ","}),
    "toa5": csv_text(
        '"TOA5","Pier","CR6"\n"TIMESTAMP","RECORD","sg0","sg1"\n"TS","RN","um/m","um/m"\n"","","Smp","Smp"',
        [f'"{each}"' for each in stamps(SECONDS)], range(ROWS), SG0, SG1,
    ),
    "catman": csv_text(
        "HBM_CATMAN_DATAFILE_40\n\n31.01.2024\n09:20\nCHANNELS: 3\nSEPARATOR: 44\n\n"
        "Time 1,sg0,sg1\ns,um/m,um/m\n"
        + "".join(",".join([cell] * 3) + "\n" for cell in ("T0 =31.01.24 09:15:07", "dt =10 ms")),
        SECONDS, SG0, SG1,
    ),
    "twincat": csv_text(
        f"Name,Scope,\nFile,a.csv,\nStarttime of export,{_TICKS[0]},Mittwoch\n\n\nName,sg0,Name,sg1\n"
        "SampleTime[ms],10,SampleTime[ms],10\nUnit,(None),Unit,(None)\n",
        _TICKS, SG0, _TICKS, SG1,
    ),
    "sensorconnect": csv_text(
        "FILE_INFO\nCHANNEL_INFO\nChannel,Type,SampleRate,UnitSymbol\nsg0,Timeseries,100Hz,µε\n"
        "sg0:valid,ValidFlag,100Hz,\nsg1,Timeseries,100Hz,µε\n\nDATA_START\nTime,sg0,sg0:valid,sg1",
        int(START_S) * 10**9 + np.arange(ROWS) * 10**7, SG0, [1] * ROWS, SG1,
    ),
    "lvm": csv_text(
        "LabVIEW Measurement,\nX_Columns,One\n***End_of_Header***,\n,\nChannels,2,\nDate,2024/01/31,\n"
        "Time,09:15:07,\nX0,0,0\nDelta_X,0.01,0.01\n***End_of_Header***,,\nX_Value,sg0,sg1,Comment",
        SECONDS, SG0, SG1,
    ).replace(",", "\t"),
    "at2": csv_text(
        f"A RECORD\nMade up\nACCELERATION TIME SERIES IN UNITS OF G\nNPTS= {ROWS}, DT= .0100 SEC",
        [" ".join(map(str, row)) for row in SG0.reshape(-1, 5)],
    ),
}  # fmt: skip


def _zip(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("run 1.csv", _CSV)
        archive.writestr("run 2.csv", _CSV.replace("09:15", "09:16"))


def _mat(path):
    from scipy.io import savemat

    savemat(path, {"run": {"sg0": SG0, "sg1": SG1, "dt": 0.01}}, do_compression=True)  # as MATLAB does


def _hdf5(path):
    import h5py

    with h5py.File(path, "w") as file:
        file["time"], file["sg0"], file["sg1"] = np.arange(ROWS) * 10, SG0, np.int32(SG1 * 100)
        file["time"].attrs["units"] = "milliseconds since 2024-01-31 09:15:07"
        file["sg1"].attrs.update({"scale_factor": 0.01, "_FillValue": -9999, "units": "um/m"})
        file.attrs["sample_rate"] = 100


def _tdms(path):
    import nptdms

    with nptdms.TdmsWriter(path) as writer:
        for at, rows in enumerate(np.split(VALUES, 2)):
            start = START.astype("datetime64[us]") + np.timedelta64(400 * at, "ms")
            timing = {"wf_increment": 0.01, "wf_start_time": start}
            writer.write_segment(
                [nptdms.ChannelObject("run", f"sg{n}", rows[:, n].copy(), timing) for n in (0, 1)]
            )


def _parquet(path):
    import pyarrow.parquet

    times = START + np.arange(ROWS) * np.timedelta64(10, "ms")
    pyarrow.parquet.write_table(pyarrow.table({"time": times, "sg0": SG0, "sg1": SG1}), path)


def _uff(path):
    import pyuff

    for node, values in enumerate((SG0, SG1)):
        dataset = pyuff.prepare_58(
            binary=node, func_type=1, rsp_ent_name=f"sg{node}", rsp_node=node, rsp_dir=3,
            ref_node=0, ref_dir=0, data=values, x=SECONDS,
            abscissa_spacing=1, abscissa_spec_data_type=17, orddenom_spec_data_type=0,
        )  # fmt: skip
        pyuff.UFF(str(path)).write_sets(dataset, "add")


def _miniseed(path):
    import pymseed

    traces = pymseed.MS3TraceList()
    for code, values in (("S_G_0", SG0), ("S_G_1", SG1)):
        traces.add_data(f"FDSN:XX_BR__{code}", values, "d", 100.0, starttime=int(START_S) * 10**9)
    traces.to_file(str(path), max_record_length=512, encoding=5, format_version=2)


def _xlsx(path):
    import openpyxl

    book = openpyxl.Workbook()
    for row in (["t", "sg0", "sg1"], *np.c_[SECONDS, VALUES].tolist()):
        book.active.append(row)
    book.save(path)


def _frames(path):
    path.write_bytes(b"".join(map(encode_frame, split_block(Block(VALUES, 0, 1, START_S), 10, 100))))


WRITERS = {
    **{suffix: lambda path, text=text: path.write_bytes(text.encode()) for suffix, text in _TEXTS.items()},
    "gz": lambda path: path.write_bytes(gzip.compress(_CSV.encode(), mtime=0)),
    "zip": _zip,
    "frames": _frames,
    "npy": lambda path: np.save(path, VALUES),
    "npz": lambda path: np.savez(path, sg0=SG0, sg1=SG1, t=SECONDS, fs=100),
    "mat": _mat,
    "h5": _hdf5,
    "tdms": _tdms,
    "parquet": _parquet,
    "uff": _uff,
    "mseed": _miniseed,
    "xlsx": _xlsx,
}
"""By extension. Text is told by its content, so there the key only names the format."""
