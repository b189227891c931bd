<?xml version="1.0" encoding="UTF-8"?>
<!-- The shapes of an item: GeoRSS, simple or as GML, and the W3C's basic geo vocabulary. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform"
    xmlns:tw="urn:triplewire:" xmlns:geo="http://www.opengis.net/ont/geosparql#"
    xmlns:georss="http://www.georss.org/georss" xmlns:wgs84="http://www.w3.org/2003/01/geo/wgs84_pos#"
    xmlns:func="http://exslt.org/functions" xmlns:shape="urn:triplewire:mapping:shape"
    extension-element-prefixes="func" exclude-result-prefixes="tw georss wgs84 shape">

  <xsl:template name="shapes">
    <xsl:apply-templates select="georss:*" mode="shape"/>
    <xsl:for-each select="(. | wgs84:Point)[wgs84:lat][not(current()/georss:point)]">
      <geo:asWKT wkt="{tw:wkt-point(wgs84:lat, wgs84:long)}"/>
    </xsl:for-each>
  </xsl:template>

  <!-- GML is found in several namespaces. Its collections only hold other shapes. -->
  <xsl:template match="*" mode="shape">
    <xsl:variable name="name" select="local-name()"/>
    <xsl:choose>
      <xsl:when test="$name = 'Point'"><geo:asWKT wkt="{tw:wkt-point(shape:positions(.))}"/></xsl:when>
      <xsl:when test="$name = 'LineString'"><geo:asWKT wkt="{tw:wkt-line(shape:positions(.))}"/></xsl:when>
      <xsl:when test="$name = 'Envelope'"><geo:asWKT wkt="{tw:wkt-box(shape:positions(.))}"/></xsl:when>
      <xsl:when test="$name = 'Polygon'">
        <xsl:variable name="rings">
          <xsl:for-each select="*/*[local-name() = 'LinearRing']">
            <xsl:value-of select="concat(substring(';', 1, position() - 1), shape:positions(.))"/>
          </xsl:for-each>
        </xsl:variable>
        <geo:asWKT wkt="{tw:wkt-polygon($rings)}"/>
      </xsl:when>
      <xsl:when test="$name = 'CircleByCenterPoint'">
        <xsl:variable name="radius" select="*[local-name() = 'radius']"/>
        <xsl:variable name="power" select="-3 * not($radius/@uom = 'km')"/>
        <!-- Any other unit is kept in the text, which gives a warning. -->
        <geo:asWKT wkt="{tw:wkt-circle(concat(shape:positions(.), ' ', tw:decimal($radius, $power + 0), ' ',
            $radius/@uom[not(tw:matches(., '^k?m$|9001$'))]))}"/>
      </xsl:when>
      <xsl:otherwise><xsl:apply-templates select="*" mode="shape"/></xsl:otherwise>
    </xsl:choose>
  </xsl:template>

  <xsl:template match="georss:point" mode="shape">
    <geo:asWKT wkt="{tw:wkt-point(.)}"/>
    <xsl:if test="../georss:radius > 0">
      <geo:asWKT wkt="{tw:wkt-circle(concat(., ' ', tw:decimal(../georss:radius, -3)))}"/>
    </xsl:if>
  </xsl:template>

  <xsl:template match="georss:line" mode="shape"><geo:asWKT wkt="{tw:wkt-line(.)}"/></xsl:template>
  <xsl:template match="georss:polygon" mode="shape"><geo:asWKT wkt="{tw:wkt-polygon(.)}"/></xsl:template>
  <xsl:template match="georss:box" mode="shape"><geo:asWKT wkt="{tw:wkt-box(.)}"/></xsl:template>

  <!-- Its third number is in metres. -->
  <xsl:template match="georss:circle" mode="shape">
    <geo:asWKT wkt="{tw:wkt-circle(concat(tw:replace(., '[^\s,]+\s*$', ''), tw:decimal(tw:extract(., '([^\s,]+)\s*$'), -3)))}"/>
  </xsl:template>

  <!-- A GML shape's pairs, latitude first. An unknown reference system stands before them, which gives a warning. -->
  <func:function name="shape:positions">
    <xsl:param name="shape"/>
    <xsl:variable name="lists" select="$shape/*[contains(' pos posList coordinates lowerCorner upperCorner ',
        concat(' ', local-name(), ' '))]"/>
    <xsl:variable name="system" select="string($lists[1]/ancestor-or-self::*[@srsName][1]/@srsName)"/>
    <xsl:variable name="text">
      <xsl:for-each select="$lists"><xsl:value-of select="concat(translate(., ',', ' '), ' ')"/></xsl:for-each>
    </xsl:variable>
    <xsl:variable name="has-heights"
        select="$lists[1]/ancestor-or-self::*[@srsDimension][1]/@srsDimension = 3 or tw:matches($system, '\b4979$')"/>
    <xsl:variable name="one" select="concat('(\S+)\s+(\S+)', substring('\s+\S+', 1, 6 * $has-heights))"/>
    <xsl:choose>
      <xsl:when test="tw:matches($system, 'CRS:?84$')"><func:result select="tw:replace($text, $one, '$2 $1')"/></xsl:when>
      <xsl:when test="tw:matches($system, '^$|\b(4326|4979|4258|4269)$')">
        <func:result select="tw:replace($text, $one, '$1 $2')"/>
      </xsl:when>
      <xsl:otherwise><func:result select="concat($system, ' ', $text)"/></xsl:otherwise>
    </xsl:choose>
  </func:function>
</xsl:stylesheet>
