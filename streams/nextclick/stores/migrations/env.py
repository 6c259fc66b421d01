"""Alembic runs this file, on the connection and in the transaction of `Database.migrate`."""

from alembic import context

if __name__ == "env_py":  # as Alembic names it; tools that import every module run nothing
    context.configure(connection=context.config.attributes["connection"], version_table="schema_version")
    context.run_migrations()
