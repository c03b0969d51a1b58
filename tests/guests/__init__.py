"""Tests on real guests under libvirt and QEMU: `make test-guests`."""
