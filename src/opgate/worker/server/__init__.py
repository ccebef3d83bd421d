"""The fork server, which loads the framework once and carries out each request in a process of its own."""
