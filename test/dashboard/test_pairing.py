import base64

import cv2
import numpy as np

from avision_ros.dashboard import pairing
from avision_ros.dashboard.pairing import Pairing


def scan_code(instance):
    png = base64.b64decode(instance.create_links(["https://robot:8350/"])["links"][0]["png"])
    modules = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE)
    image = np.pad(modules, 4, constant_values=255).repeat(8, 0).repeat(8, 1)
    address, code = cv2.QRCodeDetectorAruco().detectAndDecode(image)[0].split("#")
    assert address == "https://robot:8350/"
    return code


def test_only_the_newest_code_works_once_and_until_it_expires(monkeypatch):
    codes = iter(["first-code", "second-code", "third-code"])
    monkeypatch.setattr(pairing.secrets, "token_urlsafe", lambda _: next(codes))
    instance = Pairing()
    assert not instance.redeem_code("")
    old, new = scan_code(instance), scan_code(instance)
    assert [instance.redeem_code(c) for c in (old, "é", new, new)] == [False, False, True, False]
    monkeypatch.setattr(pairing, "CODE_LIFETIME", 0.0)
    assert not instance.redeem_code(scan_code(instance))
