<?xml version="1.0" encoding="utf-8"?>
<testsuites name="opgate session" tests="0" failures="0" errors="0" skipped="0" time="0.000"><testsuite name="cpu_cpp" tests="0" failures="0" errors="0" skipped="0" time="0.000"/></testsuites>
