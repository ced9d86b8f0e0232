"""Running many training jobs: in local processes or on a Ray cluster, behind one interface."""
