"""What users ask for, each made of the stages. The command line and the Python API share them."""
