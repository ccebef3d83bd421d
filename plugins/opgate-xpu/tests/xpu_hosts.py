"""Synthetic hosts: every row and id here is made up, in the shape that the real ones have."""

P800 = {"vendor": 0x2057, "device": 0x3686}


def address(number):
    return f"0000:{0xA0 + number:02x}:00.0"


def row(number, model="P800 OAM", board=None, memory=4096):
    where = "0000" + address(number if board is None else board).upper()
    return f'{where} 0 {number} SYNTHETIC 30 0 0 0 50 1 1 1 1 1 1 0 96 7 {memory} 0 1.0 "{model}"{" 0" * 10}\n'


def grant(host, nodes):
    for node in ("ctrl", *nodes):
        host.file(f"/dev/xpu{node}")


def equip(host, models=("P800 OAM", "P800 OAM"), nodes=None, ids=P800):
    for number in range(len(models)):
        host.pci(address(number), **ids)
    grant(host, range(len(models)) if nodes is None else nodes)
    host.tool("xpu-smi", {"-m": "".join(row(number, model) for number, model in enumerate(models))})
