"""A site for the public record of the Munich test bridge."""

from tests.support.sites import gauge, toml_keys

RECORD = "munich-bridge/loading-all-sensors.csv"


def munich_site(top, scale=1, permanent_stress_mpa=80):
    """`top` is TOML that goes above the channels: the name, and the links."""
    channels = [
        gauge("acc", kind="acceleration", unit="g", column="ACC01_z [g]"),
        gauge("sg1", column="DMS_AS [um/m]", zero=-478.4, scale=scale),
        gauge("force", kind="force", unit="kN", column="FRC-01 [kN]"),
        gauge("tilt", kind="tilt", unit="deg", column="INC01 [deg]"),
    ]
    girder = {"name": "girder", "code": "aisc360", "section": "W18x50", "action": "bending", "length_m": 3.57}
    girder |= {"fy_mpa": 345, "e_mpa": 200000, "strain": "sg1", "detail": "EN-71"}
    girder |= {"permanent_stress_mpa": permanent_stress_mpa}
    return "".join(["rate_hz = 100\n", top, *channels, "[[member]]\n", toml_keys(girder)])
