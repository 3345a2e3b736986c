"""The figures of a report. Every module but `palette` imports matplotlib, which is slow."""
