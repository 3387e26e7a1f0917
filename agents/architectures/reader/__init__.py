"""The network that reads what each rival has done. Search and the v2 policy each have one."""
