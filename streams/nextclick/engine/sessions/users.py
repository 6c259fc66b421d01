"""Which user is signed in on each device. Both go by their hashes."""

from collections import OrderedDict

MOST_LINKED = 500_000  # devices; beyond it the one that was longest unused is signed out


class Users:
    def __init__(self, by_device: dict[str, str] | None = None) -> None:
        self.by_device: OrderedDict[str, str] = OrderedDict()
        self.devices: dict[str, dict[str, None]] = {}
        for device, user in (by_device or {}).items():
            self.link(device, user)

    def link(self, device: str, user: str) -> list[str]:
        """An empty `user` signs out. Gives any device that had to be signed out to make room."""
        if earlier := self.by_device.pop(device, None):
            del self.devices[earlier][device]
            if not self.devices[earlier]:
                del self.devices[earlier]
        if user:
            self.by_device[device] = user
            self.devices.setdefault(user, {})[device] = None
        if len(self.by_device) <= MOST_LINKED:
            return []
        self.link(oldest := next(iter(self.by_device)), "")
        return [oldest]
