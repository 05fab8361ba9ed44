"""What release 0.1.0 (commit 3b234be) promised: its stored files open, and its programs run.

`stored/` holds what that binary read and wrote for a user `/home/dev`, and `surface.txt` lists the
names that it offered. `rust/` and `api.py` are programs that were written against it. When one of
these tests fails, change toolpen and leave those files alone.
"""
