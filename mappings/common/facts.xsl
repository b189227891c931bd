<?xml version="1.0" encoding="UTF-8"?>
<!--
  Turns a short notation for facts into RDF/XML, so that each mapping only says where its values are.

  A mapping has templates in the mode "facts" that write one element for each property of the event:

    <inv:payable decimal="{cbc:PayableAmount}"/>       the attribute's name says how to read its value
    <inv:seller> … </inv:seller>                       no attribute: a blank node with properties of its own

  A value that is blank or cannot be read is left out, and so is a node with no values.
-->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform"
    xmlns:exsl="http://exslt.org/common" xmlns:tw="urn:triplewire:"
    xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"
    exclude-result-prefixes="exsl tw">

  <xsl:template match="*">
    <xsl:variable name="facts"><xsl:apply-templates select="." mode="facts"/></xsl:variable>
    <rdf:Description rdf:about="">
      <xsl:apply-templates select="exsl:node-set($facts)/*" mode="rdf"/>
    </rdf:Description>
  </xsl:template>

  <xsl:template match="*" mode="rdf">
    <xsl:choose>
      <xsl:when test="@*"><xsl:apply-templates select="@*[normalize-space()]" mode="rdf"/></xsl:when>
      <xsl:when test="descendant::*/@*[normalize-space()]">
        <xsl:copy>
          <xsl:attribute name="rdf:parseType">Resource</xsl:attribute>
          <xsl:apply-templates select="*" mode="rdf"/>
        </xsl:copy>
      </xsl:when>
    </xsl:choose>
  </xsl:template>

  <!-- One line of text -->
  <xsl:template match="@text" mode="rdf">
    <xsl:call-template name="literal">
      <xsl:with-param name="value" select="tw:normalize-space(.)"/>
    </xsl:call-template>
  </xsl:template>

  <!-- Text that keeps its line breaks. No-break spaces would hide it from a search for a phrase. -->
  <xsl:template match="@prose" mode="rdf">
    <xsl:call-template name="literal">
      <xsl:with-param name="value" select="tw:first(tw:replace(., '\p{Zs}', ' '))"/>
    </xsl:call-template>
  </xsl:template>

  <xsl:template match="@lower" mode="rdf">
    <xsl:call-template name="literal">
      <xsl:with-param name="value" select="tw:lower-case(normalize-space())"/>
    </xsl:call-template>
  </xsl:template>

  <xsl:template match="@upper" mode="rdf">
    <xsl:call-template name="literal">
      <xsl:with-param name="value" select="tw:upper-case(normalize-space())"/>
    </xsl:call-template>
  </xsl:template>

  <xsl:template match="@integer" mode="rdf">
    <xsl:call-template name="literal">
      <xsl:with-param name="value" select="string()"/>
      <xsl:with-param name="datatype" select="'http://www.w3.org/2001/XMLSchema#integer'"/>
    </xsl:call-template>
  </xsl:template>

  <xsl:template match="@decimal" mode="rdf">
    <xsl:call-template name="literal">
      <xsl:with-param name="value" select="tw:decimal(.)"/>
      <xsl:with-param name="datatype" select="'http://www.w3.org/2001/XMLSchema#decimal'"/>
    </xsl:call-template>
  </xsl:template>

  <xsl:template match="@date" mode="rdf">
    <xsl:call-template name="literal">
      <xsl:with-param name="value" select="tw:date(.)"/>
      <xsl:with-param name="datatype" select="'http://www.w3.org/2001/XMLSchema#date'"/>
    </xsl:call-template>
  </xsl:template>

  <xsl:template match="@time" mode="rdf">
    <xsl:call-template name="literal">
      <xsl:with-param name="value" select="tw:date-time(.)"/>
      <xsl:with-param name="datatype" select="'http://www.w3.org/2001/XMLSchema#dateTime'"/>
    </xsl:call-template>
  </xsl:template>

  <xsl:template match="@wkt" mode="rdf">
    <xsl:call-template name="literal">
      <xsl:with-param name="value" select="string()"/>
      <xsl:with-param name="datatype" select="'http://www.opengis.net/ont/geosparql#wktLiteral'"/>
    </xsl:call-template>
  </xsl:template>

  <!-- A link from the document -->
  <xsl:template match="@iri" mode="rdf">
    <xsl:call-template name="resource"><xsl:with-param name="iri" select="tw:iri(.)"/></xsl:call-template>
  </xsl:template>

  <!-- A prefixed name from one of the built-in ontologies -->
  <xsl:template match="@term" mode="rdf">
    <xsl:call-template name="resource">
      <xsl:with-param name="iri">
        <xsl:choose>
          <xsl:when test="starts-with(., 'hz:')">urn:triplewire:hazard:</xsl:when>
          <xsl:when test="starts-with(., 'inv:')">urn:triplewire:invoice:</xsl:when>
          <xsl:when test="starts-with(., 'schema:')">https://schema.org/</xsl:when>
        </xsl:choose>
        <xsl:value-of select="substring-after(., ':')"/>
      </xsl:with-param>
    </xsl:call-template>
  </xsl:template>

  <xsl:template name="literal">
    <xsl:param name="value"/>
    <xsl:param name="datatype"/>
    <xsl:for-each select="parent::*[$value]">
      <xsl:copy>
        <xsl:if test="$datatype">
          <xsl:attribute name="rdf:datatype"><xsl:value-of select="$datatype"/></xsl:attribute>
        </xsl:if>
        <xsl:value-of select="$value"/>
      </xsl:copy>
    </xsl:for-each>
  </xsl:template>

  <xsl:template name="resource">
    <xsl:param name="iri"/>
    <xsl:for-each select="parent::*[$iri]">
      <xsl:copy><xsl:attribute name="rdf:resource"><xsl:value-of select="$iri"/></xsl:attribute></xsl:copy>
    </xsl:for-each>
  </xsl:template>
</xsl:stylesheet>
