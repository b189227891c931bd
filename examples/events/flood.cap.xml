<?xml version="1.0" encoding="UTF-8"?>
<alert xmlns="urn:oasis:names:tc:emergency:cap:1.2">
  <identifier>rhein-2026-017-2</identifier>
  <sender>warnungen@pegel.example</sender>
  <sent>2026-03-14T11:00:00+01:00</sent>
  <status>Actual</status>
  <msgType>Update</msgType>
  <scope>Public</scope>
  <note>Sample data. This flood did not happen.</note>
  <references>warnungen@pegel.example,rhein-2026-017-1,2026-03-13T18:00:00+01:00</references>
  <info>
    <language>de-DE</language>
    <category>Met</category>
    <event>Hochwasserwarnung</event>
    <responseType>Prepare</responseType>
    <urgency>Expected</urgency>
    <severity>Severe</severity>
    <certainty>Likely</certainty>
    <onset>2026-03-14T20:00:00+01:00</onset>
    <expires>2026-03-16T12:00:00+01:00</expires>
    <senderName>Beispiel-Pegeldienst</senderName>
    <headline>Hochwasser am Rhein bei Köln</headline>
    <description>Der Rhein steigt in der Nacht voraussichtlich über 9 Meter.</description>
    <instruction>Meiden Sie die Ufer und räumen Sie Keller in Flussnähe.</instruction>
    <web>https://pegel.example/warnungen/rhein-2026-017</web>
    <area>
      <areaDesc>Köln</areaDesc>
      <polygon>50.85,6.9 50.85,7.08 51.05,7.02 51.05,6.85 50.85,6.9</polygon>
      <geocode>
        <valueName>NUTS3</valueName>
        <value>DEA23</value>
      </geocode>
    </area>
  </info>
</alert>
