<?xml version="1.0" encoding="UTF-8"?>
<!-- Synthetic, in GoogleTest's form. -->
<testsuites tests="3" failures="2" name="AllTests">
  <testsuite name="Conv" tests="3" failures="2">
    <testcase name="Forward" classname="Conv" status="run" result="completed" time="0.1"/>
    <testcase name="Backward" classname="Conv" status="run" result="completed" time="0.1">
      <failure message="conv_test.cc:12&#x0A;Value of: close(got, wanted)" type=""/>
    </testcase>
    <testcase name="Dilated" classname="Conv" status="run" result="completed" time="0.1">
      <failure message="conv_test.cc:31&#x0A;Value of: has_shape(got)" type=""/>
    </testcase>
  </testsuite>
</testsuites>
