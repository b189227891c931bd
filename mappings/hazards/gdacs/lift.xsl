<?xml version="1.0" encoding="UTF-8"?>
<!-- An item without an event type is an ordinary article. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform"
    xmlns:tw="urn:triplewire:" xmlns:hz="urn:triplewire:hazard:"
    xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"
    xmlns:gdacs="http://www.gdacs.org" xmlns:georss="http://www.georss.org/georss"
    xmlns:wgs84="http://www.w3.org/2003/01/geo/wgs84_pos#"
    xmlns:str="http://exslt.org/strings" xmlns:feed="urn:triplewire:mapping:feed"
    exclude-result-prefixes="tw gdacs georss wgs84 str feed">
  <xsl:import href="../../common/facts.xsl"/>
  <xsl:import href="../../feeds/common/article.xsl"/>
  <xsl:import href="../common/hazard.xsl"/>

  <xsl:template match="item[gdacs:eventtype]" mode="facts">
    <xsl:variable name="key" select="concat(normalize-space(gdacs:eventtype),
        tw:first(gdacs:eventid, tw:extract(guid, '[0-9]+')))"/>
    <xsl:variable name="point" select="normalize-space(georss:point)"/>
    <xsl:variable name="position" select=". | wgs84:Point"/>

    <rdf:type term="hz:Alert"/>
    <hz:identifier text="{tw:first(guid, $key)}"/>
    <hz:incident text="{$key}"/>
    <hz:issued time="{tw:first(gdacs:datemodified, pubDate)}"/>
    <hz:sender text="GDACS"/>
    <hz:status text="actual"/>
    <hz:messageType text="alert"/>
    <hz:about>
      <xsl:call-template name="kinds">
        <xsl:with-param name="kinds" select="tw:hazards-of-code('GDACS', gdacs:eventtype)"/>
      </xsl:call-template>
      <xsl:call-template name="severity"><xsl:with-param name="level" select="gdacs:alertlevel"/></xsl:call-template>
      <hz:alertLevel lower="{gdacs:alertlevel}"/>
      <hz:eventCode><hz:scheme text="GDACS"/><hz:code text="{gdacs:eventtype}"/></hz:eventCode>
      <hz:name text="{gdacs:eventname}"/>
      <hz:headline text="{feed:line(title)}"/>
      <hz:description text="{feed:text(description)}"/>
      <hz:url iri="{link}"/>
      <hz:onset time="{gdacs:fromdate}"/>
      <hz:latitude decimal="{tw:first($position/wgs84:lat, substring-before($point, ' '))}"/>
      <hz:longitude decimal="{tw:first($position/wgs84:long, substring-after($point, ' '))}"/>
      <!-- Floods have a "magnitude" too, which is on another scale. -->
      <xsl:if test="tw:upper-case(normalize-space(gdacs:eventtype)) = 'EQ'">
        <hz:magnitude decimal="{tw:first(gdacs:severity/@value, tw:extract(gdacs:severity, 'Magnitude ([0-9.]+)'))}"/>
        <hz:depth decimal="{tw:extract(gdacs:severity, 'Depth: ?(-?[0-9.]+) ?km')}"/>
      </xsl:if>
      <hz:windSpeed decimal="{gdacs:severity[@unit = 'km/h']/@value}"/>
      <hz:area>
        <hz:place text="{gdacs:country}"/>
        <xsl:call-template name="shapes"/>
        <xsl:for-each select="str:tokenize(gdacs:iso3, ', &#9;&#10;')">
          <hz:geocode><hz:scheme text="ISO 3166-1 alpha-3"/><hz:code upper="{.}"/></hz:geocode>
        </xsl:for-each>
      </hz:area>
    </hz:about>
  </xsl:template>
</xsl:stylesheet>
