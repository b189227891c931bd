<?xml version="1.0" encoding="UTF-8"?>
<!-- A CAP alert of any version. It is first copied to the shape of CAP 1.2, without a namespace. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform"
    xmlns:tw="urn:triplewire:" xmlns:hz="urn:triplewire:hazard:"
    xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"
    xmlns:geo="http://www.opengis.net/ont/geosparql#"
    xmlns:cap10="http://www.incident.com/cap/1.0" xmlns:cap="urn:triplewire:mapping:cap"
    xmlns:exsl="http://exslt.org/common" xmlns:func="http://exslt.org/functions"
    xmlns:str="http://exslt.org/strings" xmlns:date="http://exslt.org/dates-and-times"
    extension-element-prefixes="func" exclude-result-prefixes="tw cap10 cap exsl str date">
  <xsl:import href="../../common/plain.xsl"/>
  <xsl:import href="hazard.xsl"/>
  <xsl:import href="cap-kinds.xsl"/>

  <xsl:template match="*[local-name() = 'alert']" mode="facts">
    <!-- To try a predicate in a pattern on the alert itself, libxslt would count all the alerts beside it. -->
    <xsl:variable name="alert"><alert><xsl:apply-templates mode="plain"/></alert></xsl:variable>
    <xsl:apply-templates select="exsl:node-set($alert)/alert" mode="cap"/>
  </xsl:template>

  <!-- The place of a block among those of its language is what pairs it with its translations. -->
  <xsl:template match="*[local-name() = 'info']" mode="plain">
    <xsl:variable name="language" select="tw:lower-case(tw:first(*[local-name() = 'language'], 'en-US'))"/>
    <info place="{count(preceding-sibling::*[local-name() = 'info']
        [tw:lower-case(tw:first(*[local-name() = 'language'], 'en-US')) = $language])}">
      <xsl:apply-templates select="*" mode="plain"/>
    </info>
  </xsl:template>

  <!-- CAP 1.0 writes pairs as "name=value". -->
  <xsl:template match="cap10:eventCode | cap10:parameter | cap10:geocode" mode="plain">
    <xsl:element name="{local-name()}">
      <valueName><xsl:value-of select="substring-before(., '=')"/></valueName>
      <value><xsl:value-of select="tw:replace(., '^[^=]*=', '')"/></value>
    </xsl:element>
  </xsl:template>

  <xsl:template match="alert" mode="cap">
    <!-- Each is "sender,identifier,sent". -->
    <xsl:variable name="references" select="str:tokenize(tw:replace(references, '\s*,\s*', ','))"/>
    <xsl:variable name="earliest">
      <xsl:for-each select="$references">
        <xsl:sort select="date:seconds(tw:date-time(tw:extract(., '[0-9]{4}-[0-9-]{5}T[0-9:.Z+-]+$')))" data-type="number"/>
        <xsl:if test="position() = 1"><xsl:value-of select="cap:identifier(.)"/></xsl:if>
      </xsl:for-each>
    </xsl:variable>

    <rdf:type term="hz:Alert"/>
    <hz:identifier text="{identifier}"/>
    <hz:issued time="{sent}"/>
    <hz:sender text="{sender}"/>
    <hz:status lower="{status}"/>
    <hz:messageType lower="{msgType}"/>
    <hz:scope lower="{scope}"/>
    <hz:note prose="{note}"/>
    <xsl:for-each select="$references"><hz:references text="{cap:identifier(.)}"/></xsl:for-each>
    <hz:incident text="{tw:first(translate(incidents, '&quot;', ''), $earliest, identifier)}"/>
    <xsl:for-each select="info">
      <hz:about><xsl:apply-templates select="." mode="cap"/></hz:about>
    </xsl:for-each>
  </xsl:template>

  <func:function name="cap:identifier">
    <xsl:param name="reference"/>
    <func:result select="tw:extract($reference, '^[^,]*,([^,]*)|^[^,]+$')"/>
  </func:function>

  <xsl:template match="info" mode="cap">
    <xsl:variable name="kinds" select="cap:kinds()"/>
    <xsl:call-template name="kinds"><xsl:with-param name="kinds" select="$kinds"/></xsl:call-template>
    <xsl:call-template name="severity"><xsl:with-param name="level" select="severity"/></xsl:call-template>
    <hz:alertLevel lower="{tw:extract(cap:parameter('awareness_level|alert[ _]?level'), '(?i)\b(green|yellow|orange|red)\b')}"/>
    <hz:event text="{event}"/>
    <hz:name text="{self::*[parameter/valueName = 'alertlevel']/parameter[valueName = 'eventname']/value}"/>
    <hz:headline text="{tw:first(headline, event)}"/>
    <hz:description prose="{description}"/>
    <hz:instruction prose="{instruction}"/>
    <hz:language lower="{tw:first(language, 'en-US')}"/>
    <hz:senderName text="{senderName}"/>
    <hz:url iri="{web}"/>
    <hz:urgency lower="{urgency}"/>
    <hz:certainty lower="{tw:replace(certainty, '(?i)very\s', '')}"/>
    <hz:effective time="{tw:first(effective, ../sent)}"/>
    <hz:onset time="{onset}"/>
    <hz:expires time="{expires}"/>
    <xsl:for-each select="category"><hz:category lower="{.}"/></xsl:for-each>
    <xsl:for-each select="responseType"><hz:responseType lower="{.}"/></xsl:for-each>
    <xsl:for-each select="eventCode[normalize-space(value)]">
      <hz:eventCode><hz:scheme text="{valueName}"/><hz:code text="{value}"/></hz:eventCode>
    </xsl:for-each>
    <xsl:for-each select="parameter[normalize-space(value)]">
      <hz:parameter><hz:name text="{valueName}"/><hz:value prose="{value}"/></hz:parameter>
    </xsl:for-each>
    <xsl:apply-templates select="area" mode="cap"/>

    <!-- Other hazards have parameters called "magnitude" too, such as the size of hail. -->
    <xsl:choose>
      <xsl:when test="contains($kinds, 'Earthquake')">
        <xsl:call-template name="magnitude"/>
        <xsl:call-template name="hypocentre">
          <!-- An earthquake's only circle is drawn round its epicentre. -->
          <xsl:with-param name="circle" select="self::*[count(area/circle) = 1]/area/circle"/>
          <xsl:with-param name="shapes" select="(area/polygon | area/circle | area/geo:asWKT/@wkt)[normalize-space()]"/>
        </xsl:call-template>
        <xsl:if test="not(normalize-space(onset))"><hz:onset time="{cap:origin-time()}"/></xsl:if>
      </xsl:when>
      <xsl:when test="contains($kinds, 'Tsunami') and cap:magnitude()">
        <xsl:call-template name="magnitude"/>
        <hz:causedBy>
          <rdf:type term="hz:Earthquake"/>
          <xsl:call-template name="magnitude"/>
          <xsl:call-template name="hypocentre"/>
          <hz:onset time="{cap:origin-time()}"/>
        </hz:causedBy>
      </xsl:when>
      <xsl:when test="contains($kinds, 'GeophysicalHazard')"><xsl:call-template name="magnitude"/></xsl:when>
      <xsl:when test="contains($kinds, 'TropicalCyclone')">
        <hz:windSpeed decimal="{tw:extract(cap:parameter('severity'), 'wind speed of ([0-9.]+) km/h')}"/>
      </xsl:when>
    </xsl:choose>
  </xsl:template>

  <xsl:template match="area" mode="cap">
    <hz:area>
      <hz:place text="{areaDesc}"/>
      <xsl:for-each select="polygon"><geo:asWKT wkt="{tw:wkt-polygon(.)}"/></xsl:for-each>
      <xsl:for-each select="circle"><geo:asWKT wkt="{tw:wkt-circle(.)}"/></xsl:for-each>
      <!-- A feed entry's GeoRSS -->
      <xsl:copy-of select="geo:asWKT"/>
      <!-- Feeds put several pairs in one geocode, and several codes of a US list in one value. -->
      <xsl:for-each select="geocode/value[normalize-space()]">
        <xsl:variable name="scheme" select="tw:first(preceding-sibling::valueName[1], ../valueName)"/>
        <xsl:choose>
          <xsl:when test="tw:matches($scheme, '^(?i:FIPS6?|SAME|UGC)$')">
            <xsl:for-each select="str:tokenize(.)">
              <hz:geocode><hz:scheme text="{$scheme}"/><hz:code text="{.}"/></hz:geocode>
            </xsl:for-each>
          </xsl:when>
          <xsl:otherwise><hz:geocode><hz:scheme text="{$scheme}"/><hz:code text="{.}"/></hz:geocode></xsl:otherwise>
        </xsl:choose>
      </xsl:for-each>
    </hz:area>
  </xsl:template>

  <xsl:template name="magnitude">
    <hz:magnitude decimal="{cap:magnitude()}"/>
    <hz:magnitudeType lower="{tw:first(cap:parameter('.*mag(nitude)?[ _-]?(type|scale)'),
        tw:extract(cap:magnitude-parameter(), '(?i)\bm(?:w[a-z]?|b|l|s|d)\b'))}"/>
  </xsl:template>

  <xsl:template name="hypocentre">
    <xsl:param name="circle"/>
    <xsl:param name="shapes"/>
    <xsl:variable name="number" select="'-?[0-9]+(?:\.[0-9]+)?'"/>
    <xsl:variable name="point" select="tw:first(cap:parameter('event[ _]?lat[ _]?lon|epicent(er|re)'), $circle)"/>
    <xsl:variable name="pair" select="tw:extract($point, concat('^', $number, '\s*,\s*', $number))"/>
    <hz:latitude decimal="{substring-before($pair, ',')}"/>
    <hz:longitude decimal="{substring-after($pair, ',')}"/>
    <xsl:if test="not($shapes)"><hz:area><geo:asWKT wkt="{tw:wkt-point($pair)}"/></hz:area></xsl:if>
    <hz:depth decimal="{tw:first(
        tw:extract(cap:parameter('(event|earthquake|focal)?[ _]?depth|profundidad'), concat('(?i)^\s*(', $number, ')\s*(?:km|kilom|公里|$)')),
        tw:extract(cap:parameter('severity'), concat('Depth: ?(', $number, ') ?km')))}"/>
  </xsl:template>

  <!-- From a parameter, else from the likes of "M 6.1" in the headline or "magnitude 6.1" in the description -->
  <func:function name="cap:magnitude">
    <xsl:variable name="worded" select="'magnitud[eo]?(?: of| de| di)?[ :=]*([0-9][.,][0-9]+)'"/>
    <func:result select="tw:first(
        tw:extract(cap:magnitude-parameter(), '-?[0-9]+(?:[.,][0-9]+)?'),
        tw:extract(cap:parameter('severity'), '^Magnitude ([0-9]+(?:\.[0-9]+)?)M'),
        tw:extract(tw:normalize-space(headline), concat('(?i)', $worded, '|\b(?:mag|m[wlbs]?)[ :=]*([0-9][.,][0-9]+)')),
        tw:extract(tw:normalize-space(description), concat('(?i)', $worded)))"/>
  </func:function>

  <func:function name="cap:magnitude-parameter">
    <func:result select="cap:parameter('(.*magnitud[eo]?|mag)[ _-]?(value|description)?')"/>
  </func:function>

  <func:function name="cap:origin-time">
    <func:result select="cap:parameter('(event|earthquake)?[ _]?origin[ _]?time|event[ _]?time|fromdate')"/>
  </func:function>

  <!-- The value of the first parameter whose name, after any profile's prefix, fits an expression -->
  <func:function name="cap:parameter">
    <xsl:param name="name"/>
    <xsl:variable name="pattern" select="concat('(?i)(^|:)\s*(', $name, ')\s*$')"/>
    <func:result select="tw:normalize-space(parameter[tw:matches(valueName, $pattern)]/value[normalize-space()])"/>
  </func:function>
</xsl:stylesheet>
