"""Which user is signed in on each device. Devices go by their hashes."""

from collections import OrderedDict

from nextclick.events.contract import user_hash

MOST_LINKED = 500_000  # devices; beyond it the one that was longest unused is signed out


class Users:
    def __init__(self, by_device: dict[str, str] | None = None) -> None:
        self.by_device: OrderedDict[str, str] = OrderedDict()  # the user's id
        self.devices: dict[str, dict[str, None]] = {}  # by the user's hash
        for device, user in (by_device or {}).items():
            self.link(device, user)

    def user_on(self, device: str) -> str:
        """Their hash, if anyone is signed in."""
        return user_hash(self.by_device.get(device, ""))

    def link(self, device: str, user_id: str) -> list[str]:
        """An empty id signs out. Gives any device that had to be signed out to make room."""
        if earlier := user_hash(self.by_device.pop(device, "")):
            del self.devices[earlier][device]
            if not self.devices[earlier]:
                del self.devices[earlier]
        if user_id:
            self.by_device[device] = user_id
            self.devices.setdefault(user_hash(user_id), {})[device] = None
        if len(self.by_device) <= MOST_LINKED:
            return []
        self.link(oldest := next(iter(self.by_device)), "")
        return [oldest]
