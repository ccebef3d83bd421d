<?xml version="1.0" encoding="utf-8"?>
<testsuites name="opgate session" tests="2" failures="0" errors="1" skipped="0" time="0.000"><testsuite name="cpu_cpp" tests="2" failures="0" errors="1" skipped="0" time="0.000"><testcase classname="cpp" name="links" time="0.000"/>
<testcase classname="cpp" name="(command)" time="0.000"><properties><property name="opgate.finding" value="exit_status"/></properties><error message="{python} exited with status 1, which its report does not account for"></error></testcase>
</testsuite></testsuites>
