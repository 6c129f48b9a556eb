// The head size is 64 or 96.

#large = 96 : index
