// All four arguments hold bf16.

!in = bf16
