"""The former homes of names that the commands still import. It goes with the last such import."""
