"""The conductor wrapper: parks requests that find no host, and replays them."""
