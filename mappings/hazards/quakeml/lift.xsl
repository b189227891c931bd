<?xml version="1.0" encoding="UTF-8"?>
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform"
    xmlns:tw="urn:triplewire:" xmlns:hz="urn:triplewire:hazard:"
    xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"
    xmlns:geo="http://www.opengis.net/ont/geosparql#"
    xmlns:anss="http://anss.org/xmlns/catalog/0.1" xmlns:exsl="http://exslt.org/common"
    exclude-result-prefixes="tw anss exsl">
  <xsl:import href="../../common/facts.xsl"/>
  <xsl:import href="../../common/plain.xsl"/>
  <xsl:import href="../common/hazard.xsl"/>

  <xsl:key name="by-public-id" match="/*/*/*" use="@publicID"/>

  <!--
    The readings of single stations are most of a file, and none is lifted. For a predicate in the pattern,
    libxslt would count each element's siblings.
  -->
  <xsl:template match="*" mode="plain">
    <xsl:if test="not(contains(' pick amplitude arrival stationMagnitude stationMagnitudeContribution ',
        concat(' ', local-name(), ' ')))">
      <xsl:apply-imports/>
    </xsl:if>
  </xsl:template>

  <xsl:template match="*" mode="facts">
    <xsl:variable name="event">
      <event>
        <xsl:copy-of select="@*"/>
        <xsl:apply-templates select="*" mode="plain"/>
        <!-- In the real-time variant, origins and magnitudes stand beside the event that refers to them. -->
        <xsl:if test="not(*[local-name() = 'origin' or local-name() = 'magnitude'])">
          <xsl:variable name="references" select="*[starts-with(local-name(), 'preferred')
              or local-name() = 'originReference' or local-name() = 'magnitudeReference']"/>
          <xsl:for-each select="$references">
            <xsl:apply-templates select="key('by-public-id', normalize-space())" mode="plain"/>
          </xsl:for-each>
        </xsl:if>
      </event>
    </xsl:variable>
    <xsl:apply-templates select="exsl:node-set($event)/event" mode="quake"/>
  </xsl:template>

  <xsl:template match="event" mode="quake">
    <xsl:variable name="origins" select="origin[normalize-space(evaluationStatus) != 'rejected']"/>
    <xsl:variable name="preferred" select="origin[normalize-space(@publicID) = normalize-space(../preferredOriginID)]"/>
    <xsl:variable name="origin" select="($preferred | $origins[not($preferred)])[1]"/>
    <xsl:variable name="choice">
      <xsl:call-template name="choose-magnitude"><xsl:with-param name="origin" select="$origin"/></xsl:call-template>
    </xsl:variable>
    <xsl:variable name="magnitude" select="magnitude[generate-id() = $choice]"/>
    <xsl:variable name="size" select="tw:decimal($magnitude/mag/value)"/>
    <xsl:variable name="type" select="tw:lower-case(tw:first(normalize-space(type), 'earthquake'))"/>
    <!-- A Flinn-Engdahl region may be given by its number, and a description may be a time. -->
    <xsl:variable name="places" select="description[not(contains(type, 'time') or contains(type, 'felt'))]
        /text[tw:matches(., '\p{L}')]"/>

    <rdf:type term="hz:Observation"/>
    <hz:identifier text="{@publicID}"/>
    <!-- The ANSS catalogue's key is the id that the same event has in USGS GeoJSON. -->
    <hz:incident text="{tw:first(tw:lower-case(concat(@anss:eventsource[../@anss:eventid], @anss:eventid)), @publicID)}"/>
    <hz:issued time="{tw:first(creationInfo/creationTime, $magnitude/creationInfo/creationTime,
        $origin/creationInfo/creationTime, $origin/time/value)}"/>
    <hz:sender text="{tw:first(creationInfo/agencyID, $origin/creationInfo/agencyID, @anss:datasource,
        $origin/creationInfo/author)}"/>
    <hz:status text="actual"/>
    <xsl:choose>
      <xsl:when test="$type = 'not existing'"><hz:messageType text="cancel"/></xsl:when>
      <xsl:otherwise><hz:messageType text="alert"/></xsl:otherwise>
    </xsl:choose>
    <hz:reviewStatus lower="{tw:replace($origin/evaluationMode, 'manual', 'reviewed')}"/>
    <hz:about>
      <xsl:call-template name="kinds">
        <xsl:with-param name="kinds" select="tw:hazards-of-code('QuakeML', $type)"/>
      </xsl:call-template>
      <xsl:call-template name="severity"/>
      <hz:event text="{$type}"/>
      <xsl:variable name="headline">
        <xsl:if test="$size">M <xsl:value-of select="format-number($size, '0.0#')"/></xsl:if>
        <xsl:if test="not($size) or $type != 'earthquake'"><xsl:value-of select="concat(' ', $type)"/></xsl:if>
        <xsl:if test="$places"> - <xsl:value-of select="$places"/></xsl:if>
      </xsl:variable>
      <hz:headline text="{$headline}"/>
      <hz:magnitude decimal="{$size}"/>
      <hz:magnitudeType lower="{$magnitude/type}"/>
      <hz:onset time="{$origin/time/value}"/>
      <hz:latitude decimal="{$origin/latitude/value}"/>
      <hz:longitude decimal="{$origin/longitude/value}"/>
      <hz:depth decimal="{tw:decimal($origin/depth/value, -3)}"/>
      <hz:area>
        <hz:place text="{tw:first($places, $origin/region)}"/>
        <geo:asWKT wkt="{tw:wkt-point($origin/latitude/value, $origin/longitude/value)}"/>
      </hz:area>
    </hz:about>
  </xsl:template>

  <!--
    The preferred magnitude. Failing that a moment magnitude, then one of the chosen origin, then the largest,
    since the other scales saturate and so understate large earthquakes.
  -->
  <xsl:template name="choose-magnitude">
    <xsl:param name="origin"/>
    <xsl:variable name="preferred" select="normalize-space(preferredMagnitudeID)"/>
    <xsl:for-each select="magnitude[normalize-space(mag/value)]
        [normalize-space(evaluationStatus) != 'rejected' or normalize-space(@publicID) = $preferred]">
      <xsl:sort select="number(normalize-space(@publicID) = $preferred)" data-type="number" order="descending"/>
      <xsl:sort select="number(tw:matches(type, '^\s*[Mm][Ww]'))" data-type="number" order="descending"/>
      <xsl:sort select="number(normalize-space(originID) = $origin/@publicID)" data-type="number" order="descending"/>
      <xsl:sort select="mag/value" data-type="number" order="descending"/>
      <xsl:if test="position() = 1"><xsl:value-of select="generate-id()"/></xsl:if>
    </xsl:for-each>
  </xsl:template>
</xsl:stylesheet>
