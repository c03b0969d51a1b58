"""What we ask of Keystone: tokens, trusts and names."""
