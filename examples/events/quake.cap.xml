<?xml version="1.0" encoding="UTF-8"?>
<alert xmlns="urn:oasis:names:tc:emergency:cap:1.2">
  <identifier>ex2026abcd-1</identifier>
  <sender>alerts@seismic.example</sender>
  <sent>2026-03-14T09:31:00+00:00</sent>
  <status>Actual</status>
  <msgType>Alert</msgType>
  <scope>Public</scope>
  <note>Sample data. This earthquake did not happen.</note>
  <incidents>ex2026abcd</incidents>
  <info>
    <language>en</language>
    <category>Geo</category>
    <event>Earthquake</event>
    <urgency>Past</urgency>
    <severity>Severe</severity>
    <certainty>Observed</certainty>
    <eventCode>
      <valueName>SAME</valueName>
      <value>EQW</value>
    </eventCode>
    <onset>2026-03-14T09:26:53+00:00</onset>
    <expires>2026-03-15T09:31:00+00:00</expires>
    <senderName>Example Seismic Network</senderName>
    <headline>M 6.8 - Off the coast of central Chile</headline>
    <description>A strong earthquake has occurred off the coast of central Chile.</description>
    <instruction>Expect aftershocks. Keep away from damaged buildings.</instruction>
    <web>https://seismic.example/events/ex2026abcd</web>
    <parameter>
      <valueName>Magnitude</valueName>
      <value>6.8</value>
    </parameter>
    <parameter>
      <valueName>MagnitudeType</valueName>
      <value>Mww</value>
    </parameter>
    <parameter>
      <valueName>Depth</valueName>
      <value>24.5 km</value>
    </parameter>
    <area>
      <areaDesc>Off the coast of central Chile</areaDesc>
      <circle>-33.12,-72.41 0</circle>
    </area>
  </info>
</alert>
