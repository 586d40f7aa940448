Backend = str
