package diag

func checkSubnets(*Snapshot) []Finding { return nil }
