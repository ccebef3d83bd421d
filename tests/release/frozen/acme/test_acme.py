from opgate.plugin.kit import Conformance


class TestAcme(Conformance):
    backend = "acme"
    tool = "acme-smi"

    def equip(self, host):
        host.tool("acme-smi", "0 Rocket gen2 16384\n1 Rocket gen2 16384\n")
        for n in range(2):
            host.pci(f"0000:0{n}:00.0", vendor=0xAC3E)
            host.file(f"/dev/acme{n}")
