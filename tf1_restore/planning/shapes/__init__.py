"""The convert step: how a tensor's shape and dtype change on the way into its variable."""
