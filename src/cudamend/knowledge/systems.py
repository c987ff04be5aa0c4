"""Linux distributions, by the family whose package commands they share."""

DISTRIBUTIONS = {
    "ubuntu": "ubuntu",
    "mint": "ubuntu",
    "pop!_os": "ubuntu",
    "debian": "debian",
    "centos": "rhel",
    "rhel": "rhel",
    "red hat": "rhel",
    "rocky": "rhel",
    "fedora": "fedora",
    "arch linux": "arch",
    "archlinux": "arch",
    "manjaro": "arch",
}
