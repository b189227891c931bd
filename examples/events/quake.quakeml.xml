<?xml version="1.0" encoding="UTF-8"?>
<!-- Sample data. This earthquake did not happen. -->
<q:quakeml xmlns:q="http://quakeml.org/xmlns/quakeml/1.2" xmlns="http://quakeml.org/xmlns/bed/1.2">
  <eventParameters publicID="smi:seismic.example/catalogue">
    <event publicID="smi:seismic.example/event/ex2026abcd">
      <preferredOriginID>smi:seismic.example/origin/1</preferredOriginID>
      <preferredMagnitudeID>smi:seismic.example/magnitude/2</preferredMagnitudeID>
      <type>earthquake</type>
      <description>
        <text>Off the coast of central Chile</text>
        <type>region name</type>
      </description>
      <creationInfo>
        <agencyID>ex</agencyID>
        <creationTime>2026-03-14T09:31:00Z</creationTime>
      </creationInfo>
      <origin publicID="smi:seismic.example/origin/1">
        <time><value>2026-03-14T09:26:53Z</value></time>
        <latitude><value>-33.12</value></latitude>
        <longitude><value>-72.41</value></longitude>
        <depth><value>24500</value></depth>
        <evaluationMode>manual</evaluationMode>
      </origin>
      <magnitude publicID="smi:seismic.example/magnitude/1">
        <mag><value>6.2</value></mag>
        <type>mb</type>
        <originID>smi:seismic.example/origin/1</originID>
      </magnitude>
      <magnitude publicID="smi:seismic.example/magnitude/2">
        <mag><value>6.8</value></mag>
        <type>Mww</type>
        <originID>smi:seismic.example/origin/1</originID>
      </magnitude>
    </event>
  </eventParameters>
</q:quakeml>
