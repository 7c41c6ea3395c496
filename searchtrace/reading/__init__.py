"""From what a user names to Traces: bytes, captures, TCP, logs and qlogs. `st.read` has the shorter name."""
