<?xml version="1.0" encoding="UTF-8"?>
<!-- What all formats say of a hazard in the same way. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform"
    xmlns:tw="urn:triplewire:" xmlns:hz="urn:triplewire:hazard:"
    xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:str="http://exslt.org/strings"
    exclude-result-prefixes="tw str">

  <!-- Takes local names of classes, parted by spaces. -->
  <xsl:template name="kinds">
    <xsl:param name="kinds"/>
    <xsl:for-each select="str:tokenize(tw:first($kinds, 'Hazard'))"><rdf:type term="hz:{.}"/></xsl:for-each>
  </xsl:template>

  <!-- Takes a CAP severity, or a colour as GDACS and PAGER use them. -->
  <xsl:template name="severity">
    <xsl:param name="level"/>
    <xsl:variable name="word" select="tw:lower-case(normalize-space($level))"/>
    <xsl:choose>
      <xsl:when test="$word = 'extreme' or $word = 'red'">
        <hz:severity term="hz:Extreme"/><hz:severityRank integer="4"/>
      </xsl:when>
      <xsl:when test="$word = 'severe' or $word = 'orange'">
        <hz:severity term="hz:Severe"/><hz:severityRank integer="3"/>
      </xsl:when>
      <xsl:when test="$word = 'moderate' or $word = 'yellow'">
        <hz:severity term="hz:Moderate"/><hz:severityRank integer="2"/>
      </xsl:when>
      <xsl:when test="$word = 'minor' or $word = 'green'">
        <hz:severity term="hz:Minor"/><hz:severityRank integer="1"/>
      </xsl:when>
      <xsl:otherwise><hz:severity term="hz:Unknown"/><hz:severityRank integer="0"/></xsl:otherwise>
    </xsl:choose>
  </xsl:template>
</xsl:stylesheet>
