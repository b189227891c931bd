<?xml version="1.0" encoding="UTF-8"?>
<!-- The kinds of hazard that a CAP info block tells of, as local names of classes parted by spaces. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform"
    xmlns:tw="urn:triplewire:" xmlns:func="http://exslt.org/functions" xmlns:cap="urn:triplewire:mapping:cap"
    extension-element-prefixes="func" exclude-result-prefixes="tw cap">

  <xsl:key name="infos-in" match="info" use="tw:lower-case(tw:first(language, 'en-US'))"/>

  <func:function name="cap:kinds">
    <xsl:variable name="blocks" select=". | cap:translations()"/>
    <xsl:variable name="coded"><xsl:apply-templates select="$blocks" mode="coded-kinds"/></xsl:variable>
    <xsl:variable name="named">
      <xsl:for-each select="$blocks"><xsl:value-of select="concat(tw:hazards-of-name(event), ' ')"/></xsl:for-each>
    </xsl:variable>
    <xsl:variable name="kinds" select="normalize-space(concat($coded, ' ', $named))"/>
    <xsl:choose>
      <!-- A "forest fire warning" that is coded as fire weather tells of no fire. -->
      <xsl:when test="contains($coded, 'FireWeather')">
        <func:result select="tw:replace($kinds, '\b(Fire|Wildfire)\b', '')"/>
      </xsl:when>
      <xsl:when test="$kinds"><func:result select="$kinds"/></xsl:when>
      <xsl:otherwise>
        <xsl:variable name="broad"><xsl:apply-templates select="category" mode="broad-kind"/></xsl:variable>
        <func:result select="normalize-space($broad)"/>
      </xsl:otherwise>
    </xsl:choose>
  </func:function>

  <!--
    The blocks that say what this one says in other languages: each language has as many blocks, and they
    stand at the same place among them, with the same category and severity.
  -->
  <func:function name="cap:translations">
    <xsl:variable name="this" select="."/>
    <xsl:variable name="language" select="tw:lower-case(tw:first(language, 'en-US'))"/>
    <xsl:variable name="peers" select="key('infos-in', $language)"/>
    <xsl:choose>
      <xsl:when test="count($peers) = count(../info)"><func:result select="/.."/></xsl:when>
      <xsl:otherwise>
        <func:result select="../info[@place = $this/@place and string(category) = string($this/category)
            and string(severity) = string($this/severity)]
            [count(key('infos-in', tw:lower-case(tw:first(language, 'en-US')))) = count($peers)]"/>
      </xsl:otherwise>
    </xsl:choose>
  </func:function>

  <xsl:template match="info" mode="coded-kinds">
    <xsl:for-each select="eventCode">
      <!-- A code from an unknown list may be a word, unless it is so short that it may be one by chance. -->
      <xsl:value-of select="concat(tw:first(tw:hazards-of-code(valueName, value),
          tw:hazards-of-name(value[string-length(normalize-space()) > 3])), ' ')"/>
    </xsl:for-each>
    <xsl:for-each select="parameter[tw:matches(valueName, '(?i)vtec|awareness_type')]">
      <xsl:value-of select="concat(tw:hazards-of-code(valueName, value), ' ')"/>
    </xsl:for-each>
    <xsl:if test="parameter[valueName = 'alertlevel']">
      <xsl:value-of select="concat(tw:hazards-of-code('GDACS', parameter[valueName = 'eventtype']/value), ' ')"/>
    </xsl:if>
  </xsl:template>

  <xsl:template match="category" mode="broad-kind">
    <xsl:variable name="category" select="tw:lower-case(normalize-space())"/>
    <xsl:choose>
      <!-- These SAME codes are for civil messages on any subject. Geo, as CAP's first category, is no evidence there. -->
      <xsl:when test="$category = 'geo' and ../eventCode[tw:upper-case(normalize-space(valueName)) = 'SAME']
          [tw:matches(value, '(?i)^\s*(ADR|CDW|CEM|DMO|EVI|LAE|NPT|RMT|RWT|SPW)\s*$')]"/>
      <xsl:when test="$category = 'geo'">GeophysicalHazard </xsl:when>
      <xsl:when test="$category = 'met'">MeteorologicalHazard </xsl:when>
      <xsl:when test="$category = 'safety'">SafetyHazard </xsl:when>
      <xsl:when test="$category = 'security'">SecurityHazard </xsl:when>
      <xsl:when test="$category = 'rescue'">RescueIncident </xsl:when>
      <xsl:when test="$category = 'fire'">Fire </xsl:when>
      <xsl:when test="$category = 'health'">HealthHazard </xsl:when>
      <xsl:when test="$category = 'env'">EnvironmentalHazard </xsl:when>
      <xsl:when test="$category = 'transport'">TransportHazard </xsl:when>
      <xsl:when test="$category = 'infra'">InfrastructureHazard </xsl:when>
      <xsl:when test="$category = 'cbrne'">CbrneHazard </xsl:when>
    </xsl:choose>
  </xsl:template>
</xsl:stylesheet>
